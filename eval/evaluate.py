"""`silr eval` as a script, which shards the scenarios:  accelerate launch eval/evaluate.py --policy P --suite S"""

import sys

from silr_rl import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
