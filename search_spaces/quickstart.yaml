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
  trials: 3
  objectives: {bleu: max, hr: min}    # the first picks the winner; both make the Pareto front
  space:
    kd.hrd_weight: {low: 0.01, high: 1, log: true}    # λ1, on hidden states
    kd.opd_weight: {low: 0.1, high: 2, log: true}     # λ2, on output distributions
    kd.layers: {subset: [lower, middle, top]}

seeds: [1]                        # add more, and only the winner is trained again

evaluate:
  latency: {multipath: [1, 3, 5]}     # values of k at test time; another one trains nothing
  metrics: [bleu, al, hr, csd]
