# The settings and analyses of Tang, Fomicheva and Specia, for a Romanian to English model of yours:
#
#   simtune run attribution-paper --set config.base.huggingface=NAME_OR_FOLDER
#   simtune run attribution-paper --set 'config.base={model: ID_OR_FOLDER}'
#
# The paper takes MLQE-PE's fairseq model, and fine-tunes it on the noisy corpus that it was trained on.
# Give your model's corpus under data.train. Without it, this sweep fine-tunes on the 7,000 corrected
# translations in MLQE-PE.

name: attribution-paper
trainable: attribution

config:
  data: {corpus: mlqe-pe, source: ro, target: en}
  base: {huggingface: Helsinki-NLP/opus-mt-roa-en}
  model: {dropout: 0.3}
  attribution: {weight: 5}
  train:
    epochs: 30
    updates: 1000000                # so high that `epochs` or `patience` ends the training
    patience: 5
    validate_every: 200
    batch_tokens: 4096
    lr: 1e-4                        # to follow the paper, set your base's last learning rate
    schedule: inverse_sqrt
    warmup: 200
    weight_decay: 1e-4
    label_smoothing: 0.1
    clip: 0

evaluate:
  beam: 5
  metrics: [bleu, al, hr, csd, attribution_entropy]
  analyses: [features, detector, unknown, perturbation, subsets]
  features: {sentences: 1000}
  # The paper has no references, so it translates the outputs back. For that, name a reverse model:
  # round_trip: {huggingface: Helsinki-NLP/opus-mt-en-ro}
