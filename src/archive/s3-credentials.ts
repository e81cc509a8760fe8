import { setTimeout as sleep } from 'node:timers/promises';
import type { S3ClientConfig } from '@aws-sdk/client-s3';
import { getProfileName, parseKnownFiles } from '@smithy/core/config';
import { messageOf } from '../util/errors.js';
import type { AwsCredentials } from './s3-options.js';

const REFRESH_AHEAD_MS = 5 * 60_000;
/** Keys that state no end may still be rotated, in a mounted file for one. */
const RECHECK_MS = 5 * 60_000;
const RETRY_REFRESH_MS = 10_000;
/** The SDK would wait for a `credential_process` for ever. */
const SOURCE_TIMEOUT_MS = 60_000;
const CREDENTIAL_SETTING = /^(aws_access_key_id|aws_secret_access_key|role_arn|credential_process|sso_|login_session)/;

type StsConfig = Pick<S3ClientConfig, 'region' | 'requestHandler' | 'logger'>;
type Source = [name: string, provider: () => Promise<AwsCredentials>];

export async function readProfile(): Promise<Partial<Record<string, string>> | undefined> {
  return (await parseKnownFiles({ ignoreCache: true }))[getProfileName({})];
}

/** The SDK's default chain has another order, and goes on to another identity when a source fails. */
async function firstConfiguredSource(clientConfig: StsConfig): Promise<Source> {
  const { env } = process;
  if (env.AWS_ACCESS_KEY_ID || env.AWS_SECRET_ACCESS_KEY) {
    const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, AWS_SESSION_TOKEN: token } = env;
    if (!accessKeyId || !secretAccessKey) {
      throw new Error('the environment has only one of the access key id and the secret access key');
    }
    // A Kubernetes secret made from a file often ends in a newline.
    const keys = { accessKeyId: accessKeyId.trim(), secretAccessKey: secretAccessKey.trim() };
    return ['the environment', async () => ({ ...keys, sessionToken: token?.trim() })];
  }
  const aws = await import('@aws-sdk/credential-providers');
  // A profile with a token file reads only the parent's settings for STS.
  const init = {
    clientConfig,
    parentClientConfig: clientConfig,
    logger: clientConfig.logger,
    ignoreCache: true,
    ec2MetadataV1Disabled: true,
  };
  if (env.AWS_WEB_IDENTITY_TOKEN_FILE) {
    const roleSessionName = env.AWS_ROLE_SESSION_NAME || 'baton';
    return ['AWS_WEB_IDENTITY_TOKEN_FILE with AWS_ROLE_ARN', aws.fromTokenFile({ ...init, roleSessionName })];
  }
  const profile = await readProfile();
  if (profile ? Object.keys(profile).some((name) => CREDENTIAL_SETTING.test(name)) : env.AWS_PROFILE) {
    return [`the AWS profile ${getProfileName({})}`, aws.fromIni(init)];
  }
  if (env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI || env.AWS_CONTAINER_CREDENTIALS_FULL_URI) {
    return ['the container endpoint', aws.fromHttp(init)];
  }
  const none =
    'found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or give this machine or pod a role';
  if (env.AWS_EC2_METADATA_DISABLED?.toLowerCase() === 'true') throw new Error(none);
  return [`${none}; the instance's metadata service`, aws.fromInstanceMetadata(init)];
}

export async function findCredentials(clientConfig: StsConfig): Promise<AwsCredentials> {
  const [name, provider] = await firstConfiguredSource(clientConfig);
  const late = sleep(SOURCE_TIMEOUT_MS, undefined, { ref: false }).then(() => {
    throw new Error(`no answer for ${SOURCE_TIMEOUT_MS} ms`);
  });
  return Promise.race([provider(), late]).catch((error: unknown) => {
    // A parser's complaint and a command's output may both quote a key.
    const cause = /SyntaxError|Deserialization error/.test(String(error))
      ? 'its answer is malformed'
      : messageOf(error).replace(/^Command failed.*/s, 'its credential_process failed');
    throw new Error(`${name} gave no keys: ${cause}`);
  });
}

/** Keeps keys, and renews them in the background before they end, so that a short outage of their source goes unseen. */
export class CredentialCache {
  #keys: AwsCredentials | undefined;
  #refreshAt = 0;
  #refreshing: Promise<AwsCredentials> | undefined;

  constructor(private readonly source: () => Promise<AwsCredentials>) {}

  async get(): Promise<AwsCredentials> {
    const keys = this.#keys;
    if (!keys || Date.now() >= (keys.expiration?.getTime() ?? Infinity)) return this.#refresh();
    if (Date.now() >= this.#refreshAt) {
      this.#refreshAt = Date.now() + RETRY_REFRESH_MS;
      this.#refresh().catch(() => undefined);
    }
    return keys;
  }

  /** For keys that the server has turned down. */
  forget(): void {
    this.#keys = undefined;
  }

  #refresh(): Promise<AwsCredentials> {
    this.#refreshing ??= this.source()
      .then((keys) => {
        const leftMs = keys.expiration && keys.expiration.getTime() - Date.now();
        this.#refreshAt =
          Date.now() + (leftMs === undefined ? RECHECK_MS : Math.max(leftMs - REFRESH_AHEAD_MS, leftMs / 2));
        this.#keys = keys;
        return keys;
      })
      .finally(() => {
        this.#refreshing = undefined;
      });
    return this.#refreshing;
  }
}
