{
 "trainable": "halving:Halving",
 "config": {},
 "search": {
  "sampler": "grid",
  "space": {
   "steps": {
    "values": [
     1,
     3
    ]
   }
  }
 }
}
