# Does knowledge distillation (KD) help a model that translates while its source still arrives?
# With KD, that model learns from a teacher that sees the whole sentence.
# This takes about two minutes on two cores. The corpus is synthetic, so the numbers only show how
# the tool works. They say nothing about real text. docs/glossary.md explains the terms.
#
#   simtune plan quickstart     show what would be trained
#   simtune run quickstart      train it; finished work is never repeated

name: quickstart
trainable: kd_simt

# The settings that all models share. `a: {b: 1}` can also be written as `a.b: 1`.
config:
  data: {corpus: toy, source: de, target: en}
  model: {preset: micro}
  policy: {type: multipath}       # one model that can wait for any number k of source pieces

# The systems to compare. Each changes some of the settings above. The first is the baseline.
variants:
  baseline: {kd.enabled: false}
  kd: {}

# The search tries settings for each variant, and chooses the best on validation data. These keys
# have no effect without KD, so the baseline is trained just once.
search:
  trials: 2
  # Among the trials within 1 BLEU of the best, choose the lowest hallucination rate (HR).
  objectives: {bleu: max, hr: min}
  # Try the paper's settings first.
  start: [{kd.hrd_weight: 0.1, kd.opd_weight: 1, kd.layers: [lower, middle, top]}]
  space:
    kd.hrd_weight: {low: 0.01, high: 1, log: true}    # λ1: imitate the teacher's layers
    kd.opd_weight: {low: 0.1, high: 2, log: true}     # λ2: imitate its output probabilities
    kd.layers: {subset: [lower, middle, top]}

seeds: [1]                        # a verdict needs more seeds: write {min: 3, max: 8}

evaluate:
  latency: {multipath: [1, 3, 5]}     # values of k at test time; adding one needs no training
  metrics: [bleu, al, hr, csd]
