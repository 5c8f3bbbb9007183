apiVersion: v3.1.0
kind: DataContract
id: shop
version: 1.0.0
status: active
schema:
  - name: orders
    properties:
      - {name: id, logicalType: integer, primaryKey: true, required: true, unique: true}
      - name: total
        physicalName: amount
        logicalType: number
        logicalTypeOptions: {exclusiveMinimum: 0, maximum: 100, multipleOf: 0.5, format: f32}
        quality:
          - {type: sql, id: mean, query: "SELECT avg({property}) FROM {object}", mustBeBetween: [1, 10]}
      - name: email
        logicalType: string
        logicalTypeOptions: {format: email, maxLength: 9, pattern: "@a\\."}
        quality:
          - {metric: missingValues, arguments: {missingValues: [null, ""]}, mustBeLessThan: 50, unit: percent}
          - {metric: duplicateValues, mustBeLessThan: 10, severity: error}
          - {type: text, description: It was verified.}
      - name: status
        quality: [{metric: invalidValues, arguments: {validValues: [paid, "NO"]}, mustBe: 0, severity: error}]
      - {name: customer, relationships: [{to: schema/c/properties/c_id}]}
      - name: tags
        logicalType: array
        logicalTypeOptions: {uniqueItems: true}
        items: {logicalType: string, logicalTypeOptions: {minLength: 2}}
      - {name: geo, logicalType: object, properties: [{name: lat, required: true}]}
      - {name: at, logicalType: timestamp}
    quality:
      - {metric: rowCount, mustBeGreaterThan: 3}
      - {type: custom, engine: soda, implementation: "..."}
      - {metric: duplicateValues, mustBe: 0}
  - name: customers
    id: c
    properties: [{name: code, id: c_id}]
slaProperties:
  - {property: latency, value: 2, unit: d, element: orders.at}
  - {property: retention, value: 3, unit: y}
