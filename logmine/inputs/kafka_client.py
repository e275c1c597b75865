"""Settings for kafka-python, checked before it connects, because it reports most mistakes as a mere timeout."""

import importlib.util
import logging
import os
import re
import socket
import ssl
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from fractions import Fraction
from pathlib import Path
from typing import Any

from kafka import KafkaConsumer, KafkaProducer

from logmine.errors import SettingError, cause_of
from logmine.storage.files import read_setting_file

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_SECRETS = ("sasl_plain_password", "ssl_password", "proxy_url", "socks5_proxy")
_FROM_ENVIRONMENT = {
    "sasl_plain_username": "LOGMINE_KAFKA_USERNAME",
    "sasl_plain_password": "LOGMINE_KAFKA_PASSWORD",
    "ssl_password": "LOGMINE_KAFKA_SSL_PASSWORD",
}
# librdkafka's names, which people have at hand from kcat.
_ALIASES = {
    "sasl_username": "sasl_plain_username",
    "sasl_password": "sasl_plain_password",
    "sasl_mechanisms": "sasl_mechanism",
    "ssl_ca_location": "ssl_cafile",
    "ssl_certificate_location": "ssl_certfile",
    "ssl_key_location": "ssl_keyfile",
    "ssl_key_password": "ssl_password",
}
# These take Python objects, or would change what logmine sends or where it reads.
_NOT_SETTABLE = {
    *("bootstrap_servers", "key_serializer", "value_serializer", "partitioner", "socket_options", "ssl_context"),
    *("metric_reporters", "selector", "sasl_oauth_token_provider", "kafka_client", "transactional_id"),
    *("key_deserializer", "value_deserializer", "default_offset_commit_callback", "partition_assignment_strategy"),
    *("group_id", "group_instance_id", "enable_auto_commit", "auto_offset_reset"),
}
_CHOICES = {
    "client_dns_lookup": ("use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"),
    "isolation_level": ("read_committed", "read_uncommitted"),
}
_EXPECTED = {
    "api_version": "a version such as 2.3, and at least 0.11, which brought headers",
    **{key: " or ".join(choices) for key, choices in _CHOICES.items()},
    "linger_ms": "a number, and not negative",
    "acks": "all, 1 or 0",
}
_LOGIN_REFUSALS = ("SaslAuthenticationFailedError", "UnsupportedSaslMechanismError")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_PROBE_SECONDS = 1.0


def brokers_of(text: str) -> list[str]:
    brokers = [broker.strip() for broker in text.removeprefix("kafka://").split(",")]
    for broker in brokers:
        address = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\])(?::(\d{1,5}))?", broker)
        if not address or int(address[1] or 0) > 65535:
            raise SettingError("Kafka's brokers must be given as HOST:PORT[,HOST:PORT...]")
    return brokers


def _addresses(brokers: str) -> set[tuple[str, int]]:
    addresses = set()
    for broker in brokers_of(brokers):
        host, port = re.fullmatch(r"\[?(.+?)\]?(?::(\d+))?", broker.lower()).groups("9092")  # type: ignore[union-attr]
        addresses.add((host, int(port)))
        with suppress(OSError, UnicodeError):
            addresses |= {(str(each[4][0]), int(port)) for each in socket.getaddrinfo(host, port)}
    return addresses


def share_a_broker(first: str, second: str) -> bool:
    """Say whether two lists name one broker, under whatever names."""
    return not _addresses(first).isdisjoint(_addresses(second))


def checked_topic(topic: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) or topic in (".", ".."):
        raise SettingError(f"{topic!r} is no topic name; use letters, digits, '.', '_' and '-'")
    return topic


def read_settings(options: Iterable[str], file: Path | None) -> dict[str, Any]:
    """Read the file's KEY=VALUE lines, then the options over them. No message repeats a possible secret."""
    text = read_setting_file(file) if file else ""
    lines = [(f"{file}:{number}", line.strip()) for number, line in enumerate(text.splitlines(), 1)]
    known = KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
    defaults = {key: value for key, value in known.items() if key not in _NOT_SETTABLE}
    settings = {}
    for where, line in (*lines, *(("--kafka-option", option) for option in options)):
        if line and not line.startswith("#"):
            key, value = _read_line(where, line, defaults)
            settings[key] = value
    _check_security(settings)
    return settings


def _read_line(where: str, line: str, defaults: Mapping[str, Any]) -> tuple[str, Any]:
    pair = re.fullmatch(r"([A-Za-z][\w.-]*)\s*=\s*([\"']?)(.*)\2", line)
    if not pair:
        raise SettingError(f"{where}: a setting must be KEY=VALUE")
    key = re.sub(r"[.-]", "_", pair[1].lower())
    key = _ALIASES.get(key, key)
    if key in _NOT_SETTABLE:
        raise SettingError(f"{where}: {key} cannot be set" + ("; use --kafka" if key == "bootstrap_servers" else ""))
    if key not in defaults:
        advice = "".join(f"; did you mean {each}?" for each in get_close_matches(key, defaults, n=1))
        raise SettingError(f"{where}: kafka-python has no setting {key}{advice}")
    try:
        return key, _typed(key, pair[3], defaults[key])
    except (ValueError, KeyError, ArithmeticError):
        kind = "true or false" if isinstance(defaults[key], bool) else "a whole number, and not negative"
        raise SettingError(f"{where}: {key} must be {_EXPECTED.get(key, kind)}") from None


def _typed(key: str, text: str, default: object) -> Any:
    if key == "api_version":
        return _at_least((0, 11), tuple(map(int, re.split(r"[.,]", text.strip("()")))))
    if key in _CHOICES:
        if text.lower() not in _CHOICES[key]:
            raise ValueError(text)
        return text.lower()
    if key == "linger_ms":
        return _at_least(0, float(Fraction(text)))
    if key == "acks":
        return -1 if text == "all" else int(text)
    if isinstance(default, bool):
        return _BOOLEANS[text.lower()]
    if isinstance(default, int | float) or key.endswith("_bytes"):
        return _at_least(0, int(text))
    if key == "compression_type":
        return None if text.lower() == "none" else text.lower()
    return text.upper() if key in ("security_protocol", "sasl_mechanism") else text


def _at_least(lowest: Any, value: Any) -> Any:
    if value < lowest:
        raise ValueError(value)
    return value


def _check_security(settings: dict[str, Any]) -> None:
    protocol = settings.get("security_protocol", "PLAINTEXT")
    if protocol not in _PROTOCOLS:
        raise SettingError(f"security_protocol must be one of {', '.join(_PROTOCOLS)}, not {protocol!r}")
    for family in ("SSL", "SASL"):
        for key in settings:
            if key.startswith(f"{family.lower()}_") and family not in protocol:
                raise SettingError(f"{key} is set, but security_protocol is {protocol}, which does not use {family}")
    for key, variable in _FROM_ENVIRONMENT.items():
        if key.partition("_")[0].upper() in protocol and variable in os.environ:
            settings.setdefault(key, os.environ[variable])
    if "SASL" in protocol:
        if settings.get("sasl_mechanism") not in (*_PASSWORD_MECHANISMS, "GSSAPI"):
            raise SettingError(f"{protocol} needs a sasl_mechanism: {', '.join(_PASSWORD_MECHANISMS)} or GSSAPI")
        for key in ("sasl_plain_username", "sasl_plain_password"):
            if settings["sasl_mechanism"] in _PASSWORD_MECHANISMS and not settings.get(key):
                raise SettingError(f"SASL credentials are missing: set {key}, or {_FROM_ENVIRONMENT[key]}")
        if settings["sasl_mechanism"] == "GSSAPI" and not importlib.util.find_spec("gssapi"):
            raise SettingError("GSSAPI needs a package that is not installed: pip install gssapi")
    if "SSL" in protocol:
        settings["ssl_context"] = _tls_context(settings)


def _tls_context(settings: Mapping[str, Any]) -> ssl.SSLContext:
    """Build the TLS context, because kafka-python cannot load a list of revoked certificates."""
    for key in ("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_crlfile"):
        if key in settings and not Path(settings[key]).is_file():
            raise SettingError(f"{key}: there is no file {settings[key]}")
    try:
        key = "ssl_cafile"
        context = ssl.create_default_context(cafile=settings.get(key))
        if (key := "ssl_certfile") in settings:
            context.load_cert_chain(settings[key], settings.get("ssl_keyfile"), settings.get("ssl_password", ""))
        if (key := "ssl_crlfile") in settings:
            context.load_verify_locations(settings[key])
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    except OSError as error:
        raise SettingError(f"{key}: cannot load {settings.get(key)}: {cause_of(error)}") from None
    context.check_hostname = settings.get("ssl_check_hostname", True)
    return context


def unreachable(brokers: Iterable[Any]) -> str | None:
    """Describe an advertised broker that this machine cannot reach, if there is one."""
    for broker in brokers:
        try:
            socket.create_connection((broker.host, broker.port), _PROBE_SECONDS).close()
        except OSError as error:
            where, why = f"{broker.host}:{broker.port}", cause_of(error)
            return f"the cluster advertises {where}, which cannot be reached ({why}); see advertised.listeners"
    return None


class Diagnostics(logging.Handler):
    """Keeps kafka-python's log off stderr, and remembers its last complaint, which names the real cause."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(logging.WARNING)
        self._secrets = [settings[key] for key in _SECRETS if settings.get(key)]
        self._last, self._probed_at = "", 0.0
        self._unreachable: str | None = None
        # Those that the cluster has named.
        self.brokers: Sequence[Any] = ()
        # kafka-python logs a refused login, and tries again until it times out.
        self.refusal: Exception | None = None
        logger = logging.getLogger("kafka")
        logger.addHandler(self)
        logger.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        for argument in record.args or ():
            if isinstance(argument, Exception) and type(argument).__name__ in _LOGIN_REFUSALS:
                self.refusal = argument
        # A timeout follows every other failure, and says less.
        is_telling = re.search("Error|refused|SSL|auth|closed|timed out", message) and "Timeout" not in message
        if is_telling or not self._last:
            self._last = message

    def forget(self) -> None:
        self._last, self._probed_at, self._unreachable = "", 0.0, None

    def cause(self, error: BaseException | None = None) -> str:
        if self.brokers and time.monotonic() > self._probed_at + 10 * _PROBE_SECONDS:
            self._unreachable, self._probed_at = unreachable(self.brokers), time.monotonic()
        parts = (self._unreachable, f"{error}" if error else "", re.sub(r"^<.*?>+: ", "", self._last))
        text = "; ".join(dict.fromkeys(filter(None, parts))) or "the broker does not answer"
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:400]
