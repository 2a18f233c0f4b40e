import { PAUSED_ANNOTATION } from '../../api/names.ts';
import { obstacleTo } from './choice.ts';

test.each(['', 'true', 'false'])(
  'as in Cluster API, a host with paused=%j is paused, so it is not claimed',
  (value) => {
    const host = { metadata: { annotations: { [PAUSED_ANNOTATION]: value } }, spec: {} };
    expect(obstacleTo(host, { metadata: {}, spec: { installImage: { swraid: 0 } } }, [])).toBe('paused');
  },
);
