sources:
  - name: raw
    schema: main_raw
    tables:
      - name: raw_customers
        columns:
          - {name: id, data_tests: [unique]}
  - name: door
    tables:
      - name: counts
        identifier: visits
        meta: {external_location: "../{identifier}.csv"}
        columns:
          - {name: shop, data_tests: [not_null]}
  - name: town
    tables:
      - name: weather
        meta: {external_location: "data/{name}.csv"}

seeds:
  - name: raw_orders
    columns:
      - {name: id, data_tests: [unique, not_null]}

models:
  - name: stg_customers
    columns:
      - {name: Lead Source, quote: true, data_tests: [unique]}
      - name: lower(name)
        data_tests: [{unique: {name: names_differ}}]
  - name: stg_orders
    columns:
      - name: status
        data_tests:
          - accepted_values: {name: known_status, values: [paid, open]}
      - name: customer_id
        data_tests:
          - relationships: {name: known_customer, arguments: {to: "ref('stg_customers')", field: customer_id}}
          - not_null: {name: paid_by_someone, config: {where: "status = 'paid'"}}
          - not_null: {name: few_walk_ins, config: {error_if: "> 2", warn_if: "> 1"}}
      - name: quantity
        data_tests:
          - pantry.at_least: {name: something_ordered, arguments: {least: 1}, config: {severity: warn}}
          - accepted_values: {name: small_order, arguments: {values: [1, 2, 3, 4], quote: false}}
  - name: priced_orders
    columns:
      - name: amount
        data_tests: [{not_null: {name: has_a_price}}]
  - name: orders
    description: "One row for each order: paid or not."
  - name: order_log
    columns:
      - {name: order_id, data_tests: [unique]}
  - name: sales
    latest_version: 2
    versions:
      - v: 1
      - v: 2
        config: {materialized: table, contract: {enforced: true}}
        columns:
          - {name: amount, data_type: "decimal(10, 1)"}
          - {name: region, data_type: text}
