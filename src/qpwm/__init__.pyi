# The public names. Each is imported on first use, since torch alone takes seconds.
from . import sb3 as sb3
from . import xq as xq
from .collecting.collect import collect as collect
from .collecting.histories import load_histories as load_histories
from .diagnosing.diagnose import diagnose as diagnose
from .errors import QpwmError as QpwmError
from .losses.quotient import QuotientLoss as QuotientLoss
from .losses.response import ResponseLoss as ResponseLoss
from .losses.sampler import PairSampler as PairSampler
from .losses.stress import StressLoss as StressLoss
from .metrics.bootstrap import paired_bootstrap as paired_bootstrap
from .metrics.iqd import iqd as iqd
from .metrics.test_selection import select_tests as select_tests
from .scoring.score import score as score
from .storage.profiles import load_profiles as load_profiles
from .study.storage.runs import load_agent as load_agent
from .tasks.pomdp_file.reading import read_pomdp as read_pomdp
