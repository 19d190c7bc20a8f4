# Built from the root of the checkout. Add your workflows and their libraries to it.
FROM python:3.13 AS build
COPY pyproject.toml README.md /source/
COPY native /source/native
COPY audit /source/audit
COPY sessions /source/sessions
COPY controlplane /source/controlplane
COPY templates /source/templates
COPY static /source/static
RUN pip wheel --no-deps --wheel-dir /wheel /source

# The slim image has no C compiler.
FROM python:3.13-slim
COPY --from=build /wheel /wheel
RUN pip install --no-cache-dir "$(ls /wheel/*.whl)[redis,oidc,otel]" && useradd --create-home controlplane
USER controlplane
WORKDIR /home/controlplane
ENTRYPOINT ["controlplane"]
