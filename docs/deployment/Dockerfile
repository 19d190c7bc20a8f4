# Built from the root of the checkout. Add your workflows and their libraries to it.
FROM python:3.13-slim
COPY pyproject.toml README.md /source/
COPY audit /source/audit
COPY sessions /source/sessions
COPY controlplane /source/controlplane
COPY templates /source/templates
COPY static /source/static
RUN pip install --no-cache-dir "/source[redis,oidc,otel]" && useradd --create-home controlplane
USER controlplane
WORKDIR /home/controlplane
ENTRYPOINT ["controlplane"]
