FROM python:3.15-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --create-home --uid 1000 mirrordeck \
    && install --directory --owner mirrordeck --mode 700 /data

USER mirrordeck
ENV MIRRORDECK_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["mirrordeck"]
CMD ["serve", "--host", "0.0.0.0"]
