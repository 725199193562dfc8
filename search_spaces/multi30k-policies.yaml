# All five read/write policies on Multi30k German to English, each with and without KD-SiMT.
# This takes many hours on a laptop. To compare only the policies, in under an hour:
#
#   simtune run multi30k-policies --set config.train.updates=800 \
#     --set 'variants={baseline: {kd.enabled: false}}'

name: multi30k-policies
trainable: kd_simt

config:
  data: {corpus: multi30k, source: de, target: en}
  model: {preset: tiny}

# A value in a grid can be a whole group of settings. Each policy's entries go from low to high latency.
grid:
  policy:
    - {type: multipath}                       # one model for every k
    - {type: itst}                            # one model for every δ
    - {type: mma, latency_weight: 0.4}        # the others need a model for each latency
    - {type: mma, latency_weight: 0.1}
    - {type: mma, latency_weight: 0.03}
    - {type: hmt, first_wait: 1, states: 2}   # L and K; an update's cost grows with K
    - {type: hmt, first_wait: 2, states: 4}
    - {type: hmt, first_wait: 4, states: 2}
    - {type: wait_k, k: 3}

variants:
  baseline: {kd.enabled: false}
  # The paper's loss weights. They start late, when the teacher has learnt something.
  kd: {kd.delay: 0.35, kd.ramp: 0.25}

evaluate:
  latency:                  # test-time settings; a policy that is not listed is scored as trained
    multipath: [1, 2, 3, 4, 5, 7]
    itst: [0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
  metrics: [bleu, al, hr, csd]
