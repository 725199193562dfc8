# The attribution loss on Multi30k German to English, of which 15% is spoilt on purpose.
# About an hour on one core. To search λ and the learning rate, add:
#
#   search:
#     trials: 12
#     objectives: {hr: min, robustness: max}
#     constraints: {bleu: {min: 28}}
#     space:
#       attribution.weight: {low: 0.05, high: 5, log: true}
#       attribution.steps: {values: [1, 2]}
#       train.lr: {low: 1e-4, high: 2e-3, log: true}

name: multi30k-attribution
trainable: attribution

config:
  data:
    corpus: multi30k
    source: de
    target: en
    # With one kind alone, whether a model learns it swings with the seed.
    noise: {unknown: 0.06, misaligned: 0.03, canned: 0.03, looping: 0.03}
  base:
    kd_simt: {model.preset: tiny, policy: offline, kd.enabled: false, train.updates: 1500}
  train: {updates: 200, lr: 1e-3, validate_every: 100}

seeds: [1, 2, 3]                    # each has a base of its own; base.seed would share one

evaluate:
  metrics: [bleu, hr, attribution_entropy]
  analyses: [perturbation, subsets]
  entropy: {sentences: 300}
  perturbation: {sentences: 100}
