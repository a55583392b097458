"""Two weeks in a lab of 15 teams on 256 GPUs. Change the numbers, and play it:

fairtime simulate policies/scenarios/lab.py --out /tmp/lab --policy all
"""

from fairtime.simulator.generator import generate_lab

scenario = generate_lab(seed=0, days=14, hosts=32)
