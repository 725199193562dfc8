# Does the attribution loss make a model hallucinate less? This takes about a minute on two cores.
# The corpus is synthetic, so the numbers only show how the tool works. They say nothing about real
# text. docs/attribution.md explains the method.

name: attribution-quickstart
trainable: attribution

config:
  # Noise teaches the base to hallucinate. The vocabulary and the aligner still see clean text.
  data:
    corpus: toy
    source: de
    target: en
    noise: {unknown: 0.08, canned: 0.04, looping: 0.04}
  # The model to start from. It can also be {model: ID_OR_FOLDER} or {huggingface: NAME_OR_FOLDER}.
  base:
    kd_simt: {model.preset: micro, policy: offline, kd.enabled: false}
  train: {updates: 100, batch_tokens: 400, lr: 2e-3, valid_sentences: 50}

# Without `variants`, this recipe has three. `base` is the unchanged model. `control` is fine-tuned
# without the loss, and `attribution` is fine-tuned with it.

search:
  trials: 2
  objectives: {bleu: max, attribution_entropy: min}
  space:
    attribution.weight: {low: 0.1, high: 2, log: true}    # λ, the weight of the loss

evaluate:
  metrics: [bleu, al, hr, csd, attribution_entropy]
  analyses: [perturbation]          # for the final models, on the test set
  perturbation: {sentences: 40}
