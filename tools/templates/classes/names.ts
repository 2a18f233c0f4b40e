export const CLOUD_CLASS_NAME = 'hetzner';
export const DEDICATED_CLASS_NAME = 'hetzner-dedicated';
