# One multipath wait-k model on Multi30k German to English, decoded at five latencies.
# The corpus (Elliott et al. 2016, for non-commercial research) is downloaded on first use,
# unless it is in $SIMTUNE_DATA/multi30k.

name: multi30k-baseline
trainable: kd_simt

config:
  data: {corpus: multi30k, source: de, target: en}
  model: {preset: tiny}           # a preset also brings its learning rate, batch size and updates
  policy: {type: multipath}
  kd: {enabled: false}

evaluate:
  latency: {multipath: [1, 3, 5, 7, 9]}
  metrics: [bleu, chrf, al, hr, csd, s_faith]

# What one training may use. With a GPU, add: --set resources.gpu=1
resources: {cpu: 2}
