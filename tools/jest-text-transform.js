// Lets tests import host scripts as text, as the bundle does.
export default { process: (source) => ({ code: `module.exports = ${JSON.stringify(source)};` }) };
