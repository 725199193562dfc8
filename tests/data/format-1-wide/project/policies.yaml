{
 "trainable": "kd_simt",
 "config": {
  "data": {
   "source": "de",
   "target": "en",
   "train": {
    "source": "train.de",
    "target": "train.en"
   },
   "valid": {
    "source": "valid.de",
    "target": "valid.en"
   },
   "test": {
    "source": "test.de",
    "target": "test.en"
   },
   "subwords": {
    "size": 200
   }
  },
  "model": {
   "preset": "micro",
   "width": 16,
   "ffn": 8,
   "encoder_layers": 1,
   "decoder_layers": 1
  },
  "train": {
   "updates": 150,
   "lr": 0.03,
   "validate_every": 75,
   "keep_last": 0
  },
  "kd": {
   "enabled": false
  }
 },
 "grid": {
  "policy": [
   "offline",
   "wait_k",
   "multipath",
   "mma",
   "itst",
   "hmt"
  ]
 },
 "evaluate": {
  "metrics": [
   "bleu"
  ]
 }
}
