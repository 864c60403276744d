"""From the API's contamination to that of the mathematics."""

from breakdown.api_schemas import contamination as asked
from breakdown.proof.contamination import CONTAMINATIONS, Contamination


def contamination_of(threat: asked.Contamination) -> Contamination:
    radius = getattr(threat, "radius", None)
    return CONTAMINATIONS[threat.type](**({} if radius is None else {"given_radius": radius}))
