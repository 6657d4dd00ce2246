# The public names. Each is imported on first use, since some bring in pydantic or scipy.
from .judge.loop import judge_memo as judge_memo
from .judge.replay import replay_log as replay_log
from .memo.simplex import simplex_fraction as simplex_fraction
from .memo.static import score_memo as score_memo
from .model.definition import Intervention as Intervention
from .model.definition import Model as Model
from .model.executable import budget_curve as budget_curve
from .model.executable import score_model as score_model
from .score import combine as combine
