variables: {least: 1, where: Land}
configurations for prod.orders:
  valid min for "Price (EUR)": 0
checks for "prod"."orders":
- missing_count("Price (EUR)") = 0: {name: quoted}
checks for prod.orders:
- invalid_count("Price (EUR)") = 0: {name: configured}
- duplicate_count(result, "order") = 0: {name: pair}
- invalid_count(place) = 0: {name: braces, invalid values: ['{{campaign}}', 'C:\temp']}
- failed rows: {name: in_sql, fail condition: "place IN ('{{campaign}}', '${where}''s End') AND id > ${least}"}
- failed rows: {name: schemas, fail query: select id from prod.orders except select id from staging.orders;}
- failed rows: {name: joined, fail query: select prod.orders.id from prod.orders join staging.orders on staging.orders.id = prod.orders.id}
- failed rows: {name: cte, fail query: with orders as (select * from orders where id > 3) select orders.id from orders}
- failed rows: {name: shadow, fail query: with staging_orders as (select * from staging.orders) select * from staging_orders}
- failed rows: {name: comma, fail query: "select a.id from orders a, orders b where a.id = b.id + 1 and a.place <> 'from orders'"}
