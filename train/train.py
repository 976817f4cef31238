"""`silr train` as a script:  accelerate launch train/train.py [CONFIG] [--set key=value]... [--out DIR]"""

import sys

from silr_rl import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
