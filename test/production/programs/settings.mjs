const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;

export const settings = { redis, archive, namespace };
