# The settings and analyses of Tang, Fomicheva and Specia, for a Romanian to English model of yours:
#
#   simtune run attribution-paper --set config.base.huggingface=NAME_OR_FOLDER
#   simtune run attribution-paper --set 'config.base={model: ID_OR_FOLDER}'
#
# The paper fine-tunes MLQE-PE's fairseq model on that model's own noisy corpus. Give yours under
# data.train; without it, this fine-tunes on MLQE-PE's 7,000 post-edits.

name: attribution-paper
trainable: attribution

config:
  data: {corpus: mlqe-pe, source: ro, target: en}
  base: {huggingface: Helsinki-NLP/opus-mt-roa-en}
  model: {dropout: 0.3}
  attribution: {weight: 5}
  train:
    epochs: 30
    updates: 1000000                # so that the epochs, or early stopping, end it
    patience: 5
    validate_every: 200
    batch_tokens: 4096
    lr: 1e-4                        # the paper goes on at the base's last rate; set yours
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
  # The paper has no references, and translates back. To do so too, name a reverse model:
  # round_trip: {huggingface: Helsinki-NLP/opus-mt-en-ro}
