# A policy, a loss and a metric from the modules beside this file, on the synthetic corpus.
name: plugins
trainable: kd_simt

config:
  data: {corpus: toy, source: de, target: en}
  model: {preset: micro}
  policy: {type: "in_chunks:InChunks", size: 2}

variants:
  kd: {}
  match:
    kd.losses.match: {type: "attention_match:AttentionMatch", weight: 0.5}

search:
  variant: match
  sampler: grid
  space:
    kd.losses.match.power: {values: [1, 2]}

evaluate:
  sentence_metrics:
    copied: {type: "copied_words:CopiedWords", direction: min}
