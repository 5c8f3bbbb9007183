apiVersion: v3.1.0
servers: [{type: postgres, database: shop, schema: prod}]
schema:
- name: orders
  physicalName: orders_v2
  quality:
  - {id: physical, metric: duplicateValues, mustBe: 0, arguments: {properties: [outcome, home.land]}}
  - {id: backslash, type: sql, mustBe: 1, query: "SELECT count(*) FROM {object} WHERE place = 'C:\\temp'"}
  - {id: schemas, type: sql, mustBe: 3, query: "SELECT count(*) FROM orders_v2 WHERE id NOT IN (SELECT id FROM staging.{object})"}
  properties:
  - name: price
    physicalName: Price (EUR)
    logicalTypeOptions: {multipleOf: 0.01}
    quality: [{id: property, type: sql, mustBe: 4, query: 'SELECT count("{property}") FROM shop.prod.orders_v2'}]
  - {name: single, logicalTypeOptions: {multipleOf: 0.01}}
  - {name: id, logicalTypeOptions: {multipleOf: 2}}
  - {name: fees, items: {logicalTypeOptions: {multipleOf: 0.01}}}
  - {name: outcome, physicalName: result}
  - {name: home, physicalName: address, properties: [{name: land, physicalName: country}]}
  - {name: place, enum: [x, '{{campaign}}']}
  - name: grade
    quality: [{id: one_limit, metric: invalidValues, mustBeLessThan: 2, arguments: {validValues: [a, X], pattern: '^[a-z]$'}}]
