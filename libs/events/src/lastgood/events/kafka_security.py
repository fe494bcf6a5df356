"""How a client proves itself to Kafka, and checks the broker."""

import ssl
from typing import Any

from lastgood.chassis.settings import Settings

_TLS = ("kafka_ca_file", "kafka_cert_file", "kafka_key_file")
_LOGIN = ("kafka_sasl_mechanism", "kafka_sasl_user", "kafka_sasl_password")


def client_options(settings: Settings) -> dict[str, Any]:
    """For aiokafka's producer, consumer and admin client. Raises ValueError for settings that don't fit."""
    protocol = settings.kafka_security_protocol
    return {"security_protocol": protocol} | _tls(settings) | _login(settings)


def _tls(settings: Settings) -> dict[str, Any]:
    if not settings.kafka_security_protocol.endswith("SSL"):
        _refuse_unused(settings, _TLS, "SSL or SASL_SSL")
        return {}
    if settings.kafka_key_file and not settings.kafka_cert_file:
        raise ValueError("LASTGOOD_KAFKA_KEY_FILE needs LASTGOOD_KAFKA_CERT_FILE.")
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
    except OSError as error:
        raise ValueError(f"LASTGOOD_KAFKA_CA_FILE must be a file of PEM certificates: {error}") from None
    _add_certificate(context, settings)
    return {"ssl_context": context}


def _add_certificate(context: ssl.SSLContext, settings: Settings) -> None:
    if not settings.kafka_cert_file:
        return
    try:
        # With no password at all, OpenSSL would wait at the terminal for an encrypted key's.
        context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password="")
    except OSError as error:
        raise ValueError(
            "LASTGOOD_KAFKA_CERT_FILE and LASTGOOD_KAFKA_KEY_FILE must hold a PEM certificate "
            f"and its unencrypted key: {error}"
        ) from None


def _login(settings: Settings) -> dict[str, Any]:
    if not settings.kafka_security_protocol.startswith("SASL"):
        _refuse_unused(settings, _LOGIN, "SASL_SSL or SASL_PLAINTEXT")
        return {}
    mechanism, user, password = (getattr(settings, name) for name in _LOGIN)
    if missing := [_variable(name) for name in _LOGIN if not getattr(settings, name)]:
        raise ValueError(f"{settings.kafka_security_protocol} needs {' and '.join(missing)}.")
    if (settings.kafka_security_protocol, mechanism) == ("SASL_PLAINTEXT", "PLAIN"):
        raise ValueError(
            "PLAIN over SASL_PLAINTEXT would send the password unencrypted. Use SASL_SSL or SCRAM."
        )
    return {
        "sasl_mechanism": mechanism,
        "sasl_plain_username": user.get_secret_value(),
        "sasl_plain_password": password.get_secret_value(),
    }


def _refuse_unused(settings: Settings, names: tuple[str, ...], protocols: str) -> None:
    """Whoever set one of these believes that the connection is protected."""
    for name in names:
        if getattr(settings, name):
            raise ValueError(f"{_variable(name)} needs LASTGOOD_KAFKA_SECURITY_PROTOCOL to be {protocols}.")


def _variable(name: str) -> str:
    return f"LASTGOOD_{name.upper()}"
