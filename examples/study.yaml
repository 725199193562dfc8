# Does a simultaneous student gain from copying its teacher's attention?
# docs/extending.md walks through this study. It downloads Multi30k on first use.
name: attention
trainable: kd_simt

config:
  data: {corpus: multi30k, source: de, target: en, subwords: {size: 2000}}
  model: {preset: micro}
  train: {updates: 600, validate_every: 600, valid_sentences: 50}
  policy: multipath

variants:
  baseline: {kd.enabled: false}
  match:                            # only our own loss, without those of KD-SiMT
    kd: {teacher: frozen, hrd_weight: 0, opd_weight: 0}
    kd.losses.match: {type: "attention_match:AttentionMatch"}
  margin:                           # the baseline's model, under our own rule
    kd.enabled: false
    test_policy: {type: "margin:Margin"}

search:
  variant: match
  sampler: grid
  latency: 3
  space:                            # two keys with listed values give a heat map
    kd.losses.match.weight: {values: [0.3, 3]}
    kd.losses.match.power: {values: [1, 2]}

evaluate:
  latency: {multipath: [1, 3, 5], "margin:Margin": [0.02, 0.05, 0.1]}
  metrics: [bleu, al, hr]
  analyses: [length]
  length: {edges: [8, 12, 16]}

published:
  Larger model:
    file: larger-model.csv
    citation: simtune's manual, Results, Baseline. The preset tiny after 3,000 updates.
