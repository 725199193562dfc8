# Searches KD-SiMT's settings on Multi30k German to English. It then leaves out each loss term in turn,
# to show what that term does. This is the ablation in Table 3 of Yu et al. 2025.
# It takes many hours on a laptop. For a short try:
#
#   simtune run multi30k-kd --set config.train.updates=200 --set search.at.train.updates=60 \
#     --set search.trials=2 --set 'seeds=[1]' --set evaluate.latency.multipath=3

name: multi30k-kd
trainable: kd_simt

config:
  data: {corpus: multi30k, source: de, target: en}
  model: {preset: tiny}
  policy: {type: multipath}

# To repeat the ablation for other policies, add a grid. Each variant then runs at each point:
#
# grid:
#   policy: [{type: multipath}, {type: wait_k, k: 1}, {type: wait_k, k: 5}]

variants:
  baseline: {kd.enabled: false}     # the same model as multi30k-baseline's, so it is reused
  kd: {}
  no-hrd-e: {kd.hrd_encoder: false, against: kd}
  no-hrd-d: {kd.hrd_decoder: false, against: kd}
  no-opd: {kd.opd_weight: 0, against: kd}
  offline: {kd.enabled: false, policy: {type: offline}}

search:
  variant: kd                       # the no-* variants use its winner too, without their term
  at: {train.updates: 1000}         # trials are shorter; the winner is then trained in full
  trials: 12
  objectives: {bleu: max, hr: min}  # the lowest HR among the trials within 1 BLEU of the best
  start:                            # the paper's settings are tried first
    - kd: {teacher: joint, hrd_weight: 0.1, opd_weight: 1, layers: [lower, middle, top]}
      kd.delay: 0
      kd.ramp: 0
  space:
    kd.teacher: {values: [joint, frozen]}             # the paper has joint
    kd.hrd_weight: {low: 0.03, high: 2, log: true}    # the paper has 0.1
    kd.opd_weight: {low: 0.05, high: 1, log: true}    # the paper has 1
    kd.layers: {subset: [lower, middle, top]}         # the paper has all three
    # Imitating an untrained teacher slows a short training. So distillation may start late (delay)
    # and rise slowly (ramp). Both are shares of the training.
    kd.delay: {low: 0, high: 0.35}
    kd.ramp: {low: 0, high: 0.3}

seeds: {min: 3, max: 8}

evaluate:
  latency: {multipath: [1, 3, 5]}
  metrics: [bleu, al, hr, csd, s_faith]
  headline: [kd]
  margins: {bleu: 1}
  # analyses: [components]          # adds BLEU_AE and S_fluency; trains a probe for each model
