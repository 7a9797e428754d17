"""Pre-trains CWSXLNet:

    deepspeed launcher/pretrain.py --config base --data SHARDS --out RUN [section.key=value ...]

This is `cwsxlnet pretrain` for DeepSpeed's launcher to start. The loop is in `loop.py`.
"""

import sys

from cwsxlnet.cli.main import main

if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])
