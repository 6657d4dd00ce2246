"""A plan's imagined return: its discounted rewards, then the value of where it ends.

Nothing is learned about what follows an episode's end. So each term is weighted by the chance that
it is still running, and a plan stops counting once that chance is below `ENDED`.
"""

from torch import Tensor

from qpwm.study.agent.models.backbone import InferenceModel

ENDED = 0.05


def score_densely(model: InferenceModel, roots: Tensor, discount: float, plans: Tensor) -> Tensor:
    """Compute the imagined returns [E, population] of plans from each episode's latent `roots`.

    It steps every plan to its end, so the shapes never depend on the data, as a CUDA graph needs.
    """
    latents = roots[:, None].expand(-1, plans.shape[1], -1).flatten(0, 1)
    returns, running = latents.new_zeros(len(latents)), latents.new_ones(len(latents))
    for depth, actions in enumerate(plans.flatten(0, 1).unbind(1)):
        latents = model.imagine(latents, actions)
        reward, continues = model.outcome(latents)
        returns = returns + discount**depth * running * reward
        running = running * continues
        running = running * (running >= ENDED)
    returns = returns + discount ** plans.shape[2] * running * model.value(latents)
    return returns.view(plans.shape[:2])
