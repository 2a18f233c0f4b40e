export function robotEndpoint(): string {
  return process.env.ROBOT_ENDPOINT?.trim() || 'https://robot-ws.your-server.de';
}

export function cloudEndpoint(): string {
  return process.env.HCLOUD_ENDPOINT?.trim() || 'https://api.hetzner.cloud/v1';
}
