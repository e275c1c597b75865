FROM python:3.12-slim
COPY pyproject.toml README.md /src/
COPY grammars /src/grammars
COPY logmine /src/logmine
RUN pip install --no-cache-dir /src && rm -r /src
# The grammars' tables are cached here, so the rest of the file system can be read-only.
ENV XDG_CACHE_HOME=/tmp
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["logmine"]
