# Does the attribution loss help a pretrained model on sources that make it hallucinate?
# T5-small, on Multi30k English to German. It copes with unknown words, but not with capitals.
# It needs the `huggingface` extra. On a GPU, add `resources: {gpu: 1}`.
# The results are in docs/studies.md.

name: t5-attribution
trainable: attribution

config:
  data:
    corpus: multi30k
    source: en
    target: de
    # Half of the source's words are put into capitals. The limit saves time.
    valid: {corpus: multi30k, capitals: 0.5, limit: 150}
    test: {corpus: multi30k, capitals: 0.5}
  # T5 knows its task prefix for this language pair. For another pair, set `prefix`.
  # For M2M100, NLLB and mBART, set `source_code` and `target_code`.
  base: {huggingface: google-t5/t5-small}
  adapter: {type: lora, rank: 16}
  model.dropout: 0                  # the training is too short to see any pair twice
  train: {updates: 120, batch_tokens: 500, lr: 2e-3, schedule: linear}
  train.validate_every: 120
  train.valid_sentences: 20

variants:
  control: {attribution.weight: 0}
  base: {train.updates: 0, attribution.weight: 0}
  searched: {}
  capitals:                         # the plain remedy: no loss, but such sources in training
    attribution.weight: 0
    data.train: {corpus: multi30k, capitals: 0.3}

search:
  variant: searched
  at: {train.updates: 60}
  sampler: grid
  objectives: {hr: min}
  constraints: {bleu: {within: 1}}  # at most 1 below the control, on validation data
  space:
    attribution.weight: {values: [0.1, 0.5, 2]}

seeds: {min: 5, max: 8, first: 21}  # test scores of lower seeds were known before this study

evaluate:
  metrics: [bleu, hr, hallucination_risk]    # the search does not use the last
  similarity: {model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
  primary: hr
  headline: [searched, capitals]
  margins: {hr: 2, bleu: 1}         # the smallest differences that matter
  analyses: [entropy]
  entropy: {sentences: 15}
