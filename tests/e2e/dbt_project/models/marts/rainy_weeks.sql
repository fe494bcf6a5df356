with weeks as ({{ dbt.date_spine("week", "date '2024-03-28'", "date '2024-04-15'") }})
select date_week, sum(rain) as rain
from weeks left join {{ source('town', 'weather') }} on day between date_week and date_week + interval 6 day
group by all
