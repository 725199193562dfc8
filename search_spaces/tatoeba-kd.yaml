# Does KD-SiMT make a simultaneous model hallucinate less? Tatoeba, Chinese to English.
# It compares the paper's settings with searched ones, and then leaves out each part of the winner.
# It needs the `huggingface` extra, and $SIMTUNE_DATA/tatoeba/cmn.txt; see docs/data.md.
# The results are in docs/studies.md.

name: tatoeba-kd
trainable: kd_simt

config:
  data: {corpus: tatoeba, source: zh, target: en}
  data.subwords: {joint: false, size: 2500, target_size: 1500, coverage: 0.998}
  model: {preset: tiny, width: 64, ffn: 256, heads: 2, dropout: 0}    # half of `tiny`'s width
  train: {updates: 1000, lr: 5e-3, warmup: 200, validate_every: 500, valid_sentences: 100}
  policy: multipath
  kd.teacher: frozen

variants:
  baseline: {kd.enabled: false}
  paper:                            # sets every searched key, so the search does not affect it
    kd: {teacher: joint, hrd_weight: 0.1, opd_weight: 1, layers: [lower, middle, top]}
    kd.sequence: 0
    kd.sequence_wait: null
  searched: {}
  no-hrd: {kd.hrd_weight: 0, against: searched}
  no-opd: {kd.opd_weight: 0, against: searched}
  no-sequence: {kd.sequence: 0, against: searched}
  no-wait: {kd.sequence_wait: null, against: searched}

search:
  variant: searched
  trials: 8
  parallel: 1                       # one trial at a time makes the search repeatable
  latency: 3
  objectives: {hr: min}
  constraints: {bleu: {within: 0}}  # no lower than the baseline's, on validation data
  start:                            # the same terms with each kind of target
    - kd: {hrd_weight: 0.02, opd_weight: 1.6, layers: [top], sequence: 0, sequence_wait: null}
    - kd: {hrd_weight: 0.02, opd_weight: 1.6, layers: [top], sequence: 1, sequence_wait: null}
    - kd: {hrd_weight: 0.02, opd_weight: 1.6, layers: [top], sequence: 0.5, sequence_wait: 3}
  space:
    kd.hrd_weight: {low: 0.01, high: 1, log: true}
    kd.opd_weight: {low: 0.3, high: 8, log: true}
    kd.layers: {values: [[top], [lower, middle, top]]}
    kd.sequence: {low: 0, high: 1}
    kd.sequence_wait: {values: [null, 3, 5]}

seeds: {min: 3, max: 5, first: 11}  # the test scores of seeds 1 to 3 were known before this study

evaluate:
  latency: {multipath: [1, 3, 5]}
  metrics: [bleu, al, hr, csd, hallucination_risk]    # the search does not use the last
  similarity: {model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
  primary: hr
  headline: [searched]              # no-* are tested only if it helps; `paper` gets no verdict
  margins: {hr: 1, bleu: 1}         # the smallest differences that matter
