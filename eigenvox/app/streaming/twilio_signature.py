"""Authentication of a Twilio Media Stream by the signature of its URL."""

from collections.abc import Mapping

from eigenvox.app.errors import ForbiddenError
from eigenvox.app.settings import Settings

TWILIO_PATH = "/v1/stream/twilio"


def verify_twilio_signature(settings: Settings, headers: Mapping[str, str]) -> None:
    """Raise ForbiddenError unless the auth token or a shared key in `settings` made the signature in `headers`."""
    secrets = [
        secret.strip()
        for setting in (settings.twilio_auth_token, settings.twilio_shared_keys)
        if setting
        for secret in setting.get_secret_value().split(",")
        if secret.strip()
    ]
    setting_names = "EIGENVOX_PUBLIC_URL, and EIGENVOX_TWILIO_AUTH_TOKEN or EIGENVOX_TWILIO_SHARED_KEYS"
    if not (secrets and settings.public_url):
        raise ForbiddenError(f"Twilio streams are disabled. Set {setting_names}.", "twilio_disabled")

    from twilio import request_validator

    signature = headers.get(request_validator.SIGNATURE_HEADER, "")
    algorithm = request_validator.get_signature_algorithm(headers.get(request_validator.SIGNATURE_SETTINGS_HEADER))
    url = f"wss://{settings.public_url.partition('://')[2].rstrip('/')}{TWILIO_PATH}"
    if not any(
        request_validator.RequestValidator(secret).validate(signed_url, {}, signature, algorithm)
        for secret in secrets
        for signed_url in (url, f"{url}/")
    ):
        raise ForbiddenError(f"X-Twilio-Signature is not valid for {url}. Check {setting_names}.", "bad_signature")
