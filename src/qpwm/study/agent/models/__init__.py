"""The world models, called backbones. Each is one class, and one line in the registry here."""

# Names, not classes, so that checking a config does not import torch. Models store their key.
BACKBONES = {
    "rssm": "qpwm.study.agent.models.rssm:RSSM",
    "rssm-conv": "qpwm.study.agent.models.convolutional:ConvRSSM",
    "tdmpc": "qpwm.study.agent.models.decoder_free:DecoderFree",
}
SAMPLING = "rssm", "rssm-conv"  # those that sample their latent in training
