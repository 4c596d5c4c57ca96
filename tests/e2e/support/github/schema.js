// Prints each way in which the requests on stdin depart from GitHub's GraphQL schema. A reply is
// right if executing the request on it gives the same reply: no field is missing, extra or mistyped.
const { readFileSync } = require("fs");
const { isDeepStrictEqual } = require("util");
const graphql = require("graphql");
const { collectSubfields } = require("graphql/execution/collectFields");

const published = readFileSync(`${process.env.NODE_PATH}/@octokit/graphql-schema/schema.graphql`, "utf8");
const schema = graphql.buildSchema(published, { assumeValid: true });
// GitHub's `databaseId`s are typed `Int`, and have outgrown its 32 bits.
const small = graphql.GraphQLInt.serialize;
graphql.GraphQLInt.serialize = (value) => (Number.isSafeInteger(value) ? value : small(value));

const fieldResolver = (source, _args, _context, info) => source[info.path.key];
const typeResolver = (value, _context, info, abstract) => {
  const fields = (type) => collectSubfields(schema, info.fragments, info.variableValues, type, info.fieldNodes);
  const fits = (type) => isDeepStrictEqual([...fields(type).keys()].sort(), Object.keys(value).sort());
  return value.__typename ?? schema.getPossibleTypes(abstract).find(fits)?.name;
};

function faults({ query, variables, data }) {
  const document = graphql.parse(query);
  const invalid = graphql.validate(schema, document);
  if (invalid.length || !data) return invalid;
  const request = { schema, document, rootValue: data, variableValues: variables };
  const result = JSON.parse(JSON.stringify(graphql.executeSync({ ...request, fieldResolver, typeResolver })));
  const differs = { message: `the reply is ${JSON.stringify(data)}, not ${JSON.stringify(result.data)}` };
  return result.errors ?? (isDeepStrictEqual(result.data, data) ? [] : [differs]);
}

for (const request of JSON.parse(readFileSync(0, "utf8"))) {
  for (const { message } of faults(request)) console.log(`${request.name}: ${message}`);
}
