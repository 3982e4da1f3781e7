"""A 3×3 OrthogonalConv2d at batch 32, beside a plain one and orthogonium's if it is installed."""

import importlib.util

import liestack
import torch
from peers import ratio


def training_step(layer, optimizer, x):
    def step():
        optimizer.zero_grad()
        layer(x.detach().requires_grad_()).square().mean().backward()
        optimizer.step()

    return step


def main():
    torch.set_num_threads(1)
    print("| Channels, pixels | Polar | Geodesic | Inference | Speed-up over orthogonium |")
    print("|---|--:|--:|--:|--:|")
    for channels, side in [(64, 16), (256, 8), (512, 4)]:
        x = torch.randn(32, channels, side, side)
        plain = torch.nn.Conv2d(channels, channels, 3, padding=1, padding_mode="circular")
        ours = liestack.nn.OrthogonalConv2d(channels, channels, 3)
        free = training_step(plain, torch.optim.Adam(plain.parameters()), x)
        polar, geodesic = (
            training_step(ours, liestack.StiefelAdam(ours.parameters(), retraction=name), x)
            for name in ["polar", "geodesic"]
        )
        ratios = [ratio(polar, free, 9), ratio(geodesic, free, 9)]
        with torch.no_grad():
            ratios.append(ratio(lambda f=ours, x=x: f(x), lambda f=plain, x=x: f(x), 9))
        if importlib.util.find_spec("orthogonium"):
            from orthogonium.layers.conv.AOC import AdaptiveOrthoConv2d

            peer = AdaptiveOrthoConv2d(channels, channels, 3, padding=1, padding_mode="circular")
            ratios.append(
                ratio(training_step(peer, torch.optim.Adam(peer.parameters()), x), polar, 3)
            )
        print(
            f"| {channels}, {side}×{side} | {' | '.join(f'{r:.2f}' for r in ratios)} |", flush=True
        )


if __name__ == "__main__":
    main()
