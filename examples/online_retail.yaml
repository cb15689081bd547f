# Online Retail (Daqing Chen, UCI Machine Learning Repository): a year of invoice lines, with no label.
# Copy this file beside the data, then: nightrank run -c online_retail.yaml --date 2011-11-24
name: retail
events:
  path: online_retail.csv.gz
  user: CustomerID
  item: StockCode
  time: InvoiceDate
  where: Quantity > 0 # returns have negative quantities
ranking:
  exclude_seen: false # customers order the same things again
  horizon_days: 7
