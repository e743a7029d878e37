# One Quorate master: the official Redis image with the settings in redis.conf.
ARG REDIS_IMAGE=redis:8
FROM ${REDIS_IMAGE}
COPY redis.conf /usr/local/etc/redis/redis.conf
EXPOSE 6379
CMD ["redis-server", "/usr/local/etc/redis/redis.conf"]
