import { Document, Scalar, visit } from 'yaml';
import { CLOUD_CLASS } from './classes/cloud.ts';
import { DEDICATED_CLASS } from './classes/dedicated.ts';
import { CLOUD_CLASS_NAME, DEDICATED_CLASS_NAME } from './classes/names.ts';
import { diskImageFlavour, imageVariables } from './disk-image-flavour.ts';
import { FLATCAR } from './flatcar.ts';
import { FLAVOURS, TEXT_VARIABLES } from './flavours.ts';
import type { Manifest } from './parts.ts';
import { TALOS } from './talos.ts';

const TEMPLATES = {
  ...FLAVOURS,
  'cluster-template-flatcar': diskImageFlavour(FLATCAR),
  'cluster-template-talos': diskImageFlavour(TALOS),
  [`clusterclass-${CLOUD_CLASS_NAME}`]: CLOUD_CLASS,
  [`clusterclass-${DEDICATED_CLASS_NAME}`]: DEDICATED_CLASS,
};
const QUOTED = [...TEXT_VARIABLES, ...[FLATCAR, TALOS].flatMap((system) => Object.values(imageVariables(system)))];

function toYaml(manifest: Manifest): string {
  const document = new Document(manifest, { version: '1.1', aliasDuplicateObjects: false });
  visit(document, {
    Scalar: (_key, scalar) => {
      if (QUOTED.includes(String(scalar.value))) scalar.type = Scalar.QUOTE_DOUBLE;
    },
  });
  const text = document.toString({ lineWidth: 0, directives: false });
  // What `listOf` gives is a list only once clusterctl has filled it in.
  return `---\n${text.replaceAll(/"(\[\$\{.*\}\])"$/gm, '$1')}`;
}

/** The text of each file in config/templates, by its path. */
export const TEMPLATE_FILES = Object.entries(TEMPLATES).map(([name, manifests]): [string, string] => [
  `config/templates/${name}.yaml`,
  `# Generated from tools/templates/ by \`make generate\`.\n${manifests.map(toYaml).join('')}`,
]);
