# The default settings. Change a copy, and pass it as --settings FILE.
version: 1
model: null              # a model file, relative to this one; null is the one that ships
device: auto             # cpu, cuda
method: auto             # exact, sparselets, coarse-to-fine, cascade, sparselet-cascade
classes: null            # as in [person, dog]; null is all
min_confidence: 0.5      # from 0 to 1
min_score: null          # a raw SVM score, which replaces min_confidence
levels_per_octave: null  # null is the method's default
budget: null             # hypotheses that coarse-to-fine scores exactly; null follows the frame
rescore: true            # false keeps the approximate scores of sparselets
min_size: null           # the smallest object wanted, in pixels; frames are scaled to suit
max_side: 640            # without min_size, larger frames are shrunk first; null keeps them
threads: null            # null is one for each core
