import { execFileSync } from 'node:child_process';
import { type Document, parseAllDocuments } from 'yaml';

export const NAMESPACE = 'caph-system';
/** Paths in the Deployment. */
export const POD = ['spec', 'template', 'spec'];
export const CONTAINER = [...POD, 'containers', 0];

/** The objects of a folder in config/, from which every way to install is made. */
export function kustomized(folder: string): Document[] {
  return parseAllDocuments(execFileSync('kubectl', ['kustomize', folder], { encoding: 'utf8' }));
}

export function textOf(objects: Document[]): string {
  return objects.map((object) => object.toString({ lineWidth: 0, directives: false })).join('---\n');
}
