# KD-SiMT on Tatoeba Chinese to English: it compares the paper's settings with searched ones.
# It also leaves out each loss term of the searched settings in turn.
# You supply $SIMTUNE_DATA/tatoeba/cmn.txt; see docs/data.md. The results are in docs/studies.md.

name: tatoeba-kd
trainable: kd_simt

config:
  data: {corpus: tatoeba, source: zh, target: en}
  data.subwords: {joint: false, size: 2500, target_size: 1500, coverage: 0.998}
  model: {preset: tiny, width: 64, ffn: 256, heads: 2, dropout: 0}    # half of `tiny`'s width
  train: {updates: 1000, lr: 5e-3, warmup: 200, validate_every: 500, valid_sentences: 100}
  policy: multipath

variants:
  baseline: {kd.enabled: false}
  paper:                            # sets every searched key, so the search does not affect it
    kd: {teacher: joint, hrd_weight: 0.1, opd_weight: 1, layers: [1, 2, 3], delay: 0, ramp: 0}
  searched: {}
  no-hrd-e: {kd.hrd_encoder: false, against: searched}
  no-hrd-d: {kd.hrd_decoder: false, against: searched}
  no-opd: {kd.opd_weight: 0, against: searched}

search:
  variant: searched
  trials: 8
  parallel: 1                       # one trial at a time makes the search repeatable
  latency: 3
  objectives: {hr: min, bleu: max}
  constraints: {bleu: {within: 0.5}}    # at most 0.5 below the baseline, on validation data
  space:
    kd.teacher: {values: [joint, frozen]}
    kd.hrd_weight: {low: 0.01, high: 1, log: true}
    kd.opd_weight: {low: 0.05, high: 2, log: true}
    kd.layers: {subset: [lower, middle, top]}
    kd.delay: {low: 0, high: 0.6}
    kd.ramp: {low: 0, high: 0.4}

seeds: {min: 3, max: 8}             # more than three only where a verdict needs them

evaluate:
  latency: {multipath: [1, 3, 5]}
  metrics: [bleu, al, hr, csd]
  primary: hr
  headline: [searched]              # no-* are tested only if it helps; `paper` gets no verdict
  margins: {hr: 1, bleu: 1}         # the smallest differences that matter
