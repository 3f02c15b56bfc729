"""Draws docs/speed.svg from the JSON lines of alternated rounds: python benches/chart.py FILE > docs/speed.svg"""
import json
import statistics
import sys
from collections import defaultdict

PEERS: dict[str, list[str]] = {
    "overhead": ["torch"], "text": ["grain"], "image": ["torch", "grain", "spdl"],
    "remote": ["torch", "torchdata"], "tokens": ["torch"], "table": ["spdl", "grain"],
}
LEFT, WIDTH, ROW = 80, 420, 44


def ratios(path: str) -> dict[str, float]:
    """For each workload, the median over the rounds of our speed over that of the best peer."""
    speeds: dict[tuple[str, str], list[float]] = defaultdict(list)
    with open(path, encoding="utf-8") as lines:
        for result in map(json.loads, lines):
            speeds[result["workload"], result["peer"]].append(result["items_per_s"])
    rounds = {name: zip(*(speeds[name, peer] for peer in ["batchline", *peers])) for name, peers in PEERS.items()}
    return {name: statistics.median(ours / max(theirs) for ours, *theirs in each) for name, each in rounds.items()}


def bar(y: int, share: float, colour: str, label: str) -> str:
    return (f'<rect x="{LEFT}" y="{y}" width="{share * WIDTH:.0f}" height="15" fill="{colour}"/>'
            f'<text x="{LEFT + share * WIDTH + 6:.0f}" y="{y + 12}">{label}</text>')


def main() -> None:
    found = ratios(sys.argv[1])
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{ROW * len(found) + 40}" '
          'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>')
    print(f'<text x="{LEFT}" y="20" font-weight="bold">Items a second, each workload on its own scale</text>')
    for row, (name, ratio) in enumerate(found.items()):
        y, top = 34 + ROW * row, max(ratio, 1)
        print(f'<text x="{LEFT - 8}" y="{y + 20}" text-anchor="end">{name}</text>')
        print(bar(y, ratio / top, "#2563eb", f"batchline, {ratio:.1f} times") + bar(y + 17, 1 / top, "#9ca3af", "best peer"))
    print("</svg>")


if __name__ == "__main__":
    main()
