"""Credits for pretrained networks. They are derived from a bundle's recipe, so every bundle has them."""

from typing import Any

from eigenvox.engine.runtime.weights import CAMPPLUS, list_required_weights

CREDIT_BY_REPO = {
    CAMPPLUS.repo: "CAM++ from 3D-Speaker (Wang et al., 2023), Apache-2.0",
    "openai/whisper-base": "Whisper base (Radford et al., 2022), Apache-2.0",
    "openai/whisper-small": "Whisper small (Radford et al., 2022), Apache-2.0",
}


def list_network_credits(recipe: dict[str, Any]) -> list[str]:
    """Return a credit for each network that the serialized `recipe` names. The default is its repository's name."""
    repos = (weights.repo for weights in list_required_weights(recipe))
    return [f"Pretrained network: {CREDIT_BY_REPO.get(repo, repo)}" for repo in repos]
