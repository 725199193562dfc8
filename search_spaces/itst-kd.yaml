# Does KD-SiMT also help a policy that chooses when to write? ITST, on Multi30k German to English.
# It needs the `huggingface` extra. The results are in docs/studies.md.

name: itst-kd
trainable: kd_simt

config:
  data: {corpus: multi30k, source: de, target: en}
  data.subwords: {joint: false, size: 2500, target_size: 1500}
  model: {preset: tiny, width: 64, ffn: 256, heads: 2, dropout: 0}    # half of `tiny`'s width
  train: {updates: 1000, lr: 5e-3, warmup: 200, validate_every: 1000, valid_sentences: 100}
  policy: itst
  kd: {hrd_weight: 0.1, opd_weight: 1, layers: [lower, middle, top]}    # the paper's

# `joint` and `frozen` differ only in their teacher.
variants:
  baseline: {kd.enabled: false}
  joint: {kd.teacher: joint}        # the paper's: it learns beside the student
  frozen: {kd.teacher: frozen}      # it has finished learning before the student starts
  # These weights won the search of `tatoeba-kd`, with the policy multipath.
  tuned: {kd: {teacher: frozen, hrd_weight: 0.54, opd_weight: 0.6}}

seeds: {min: 3, max: 8, first: 21}  # the test scores of lower seeds were known before this study

evaluate:
  latency: {itst: [0.3, 0.5, 0.7]}
  metrics: [bleu, al, hr, hallucination_risk]
  similarity: {model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
  primary: hr
  headline: [joint, frozen, tuned]
  margins: {hr: 1, bleu: 1}         # the smallest differences that matter
