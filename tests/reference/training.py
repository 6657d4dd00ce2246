"""The plain update. It starts from a `Trainer`'s weights and is given the same draws."""

import torch

from tests.reference.decoder_free import DecoderFree
from tests.reference.model import RSSM, translate
from tests.reference.objectives import Objective, bisimulation


class PlainTrainer:
    def __init__(self, trainer, experience, supervision, model=0):
        self.config, self.experience, self.supervision = trainer.config, experience, supervision
        self.batches, self.seed, self.done = trainer.batches, trainer.seeds[model], trainer.done
        fast, dtype = trainer.learner, trainer.learner.bank.dtype
        sizes = fast.bank.shape[1], experience.n_actions, fast.model.feature_levels.shape[1]
        backbone = {"rssm": RSSM, "tdmpc": DecoderFree}[self.config.condition.backbone]
        self.model = backbone(self.config.model, *sizes)
        self.model.to(dtype).load_state_dict(translate(fast.model.state_dict(), model))
        weights, self.objective = list(self.model.parameters()), None
        if name := self.config.condition.objective:
            self.objective = Objective(name, self.config.model.latent, supervision).to(dtype)
            heads = dict(fast.objective.named_parameters())
            self.objective.load_state_dict(translate(heads, model))
            weights += self.objective.parameters()
        self.adam = torch.optim.Adam(weights, lr=self.config.training.learning_rate)

    def terms(self, draw):
        settings = self.config.training
        terms = self.model.terms(self.experience, draw, settings.discount)
        weights = {"kl": settings.kl_weight, "auxiliary": self.config.condition.coefficient}
        if self.config.condition.objective == "bisimulation":
            terms["auxiliary"] = bisimulation(self.model, self.experience, draw, settings.discount)
        elif self.objective:
            latents = self.model.encode(self.experience.bank, self.supervision.histories, draw.rows)
            terms["auxiliary"] = self.objective(latents, draw)
        return {"loss": sum(weights.get(name, 5) * term for name, term in terms.items()), **terms}

    def update(self):
        terms = self.terms(self.batches.draw(self.seed, self.done))
        self.adam.zero_grad()
        terms["loss"].backward()
        self.adam.step()
        self.done += 1
        return terms
