# Does distilling an offline teacher help a simultaneous student? Two minutes on two cores.
# The corpus is synthetic, so the numbers show the tool at work and say nothing about real text.
#
#   simtune plan quickstart     what would be trained
#   simtune run quickstart      train it; a second run finds everything done

name: quickstart
trainable: kd_simt

# What all models share. Keys can be nested or dotted.
config:
  data: {corpus: toy, source: de, target: en}
  model: {preset: micro}
  policy: {type: multipath}       # one model that can wait for any number k of source pieces

# The rows of the ablation. Each changes the config, and the first is the baseline.
variants:
  baseline: {kd.enabled: false}
  kd: {}

# Optuna tunes each variant on validation data. The baseline has no use for these keys, so it is
# trained just once.
search:
  trials: 2
  objectives: {bleu: max, hr: min}    # the least HR among the trials within 1 BLEU of the best
  start: [{kd.hrd_weight: 0.1, kd.opd_weight: 1, kd.layers: [lower, middle, top]}]    # the paper's
  space:
    kd.hrd_weight: {low: 0.01, high: 1, log: true}    # λ1, on hidden states
    kd.opd_weight: {low: 0.1, high: 2, log: true}     # λ2, on output distributions
    kd.layers: {subset: [lower, middle, top]}

seeds: [1]                        # for a verdict, let it add seeds as needed: {min: 3, max: 8}

evaluate:
  latency: {multipath: [1, 3, 5]}     # values of k at test time; another one trains nothing
  metrics: [bleu, al, hr, csd]
