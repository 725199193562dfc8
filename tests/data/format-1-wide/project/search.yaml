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
   "keep_last": 2
  },
  "kd": {
   "teacher": "frozen"
  }
 },
 "search": {
  "sampler": "grid",
  "pruner": "successive_halving",
  "space": {
   "kd.opd_weight": {
    "values": [
     0.1,
     300
    ]
   }
  }
 },
 "evaluate": {
  "metrics": [
   "bleu",
   "al",
   "hr"
  ],
  "analyses": [
   "unknown"
  ]
 }
}
